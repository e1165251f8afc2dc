"""The check `sizes`: a case that passed is run again at other sizes within its `vary`."""
