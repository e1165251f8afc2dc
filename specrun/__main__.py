"""`python -m specrun`."""

from specrun.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
