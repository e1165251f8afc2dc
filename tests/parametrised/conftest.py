collect_ignore = ["suites"]
