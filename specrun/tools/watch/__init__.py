"""`specrun watch`: keeps torch loaded, and reruns the cases that a save affects."""
