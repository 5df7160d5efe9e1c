"""`python -m staymode`."""

from staymode.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
