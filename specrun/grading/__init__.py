"""What the command and the function `grade` make of the outcomes that `tools.grade` gives."""
