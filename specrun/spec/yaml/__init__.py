"""From a YAML file to nodes that know their place, checked against a schema."""
