"""`python -m sencap`, as torchrun starts it."""

from sencap.cli import main

if __name__ == "__main__":
    main()
