"""`python -m mmload`, which is the `mmload` command."""

from mmload.cli import main

if __name__ == "__main__":
    main()
