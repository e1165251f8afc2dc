collect_ignore_glob = ["*/specs"]  # data for the tests here, in which some cases fail on purpose
