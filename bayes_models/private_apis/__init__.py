"""Every use of another library's private names, in one module for each library.

These are what an upgrade may break, and the reason for the upper bounds in `pyproject.toml`.
"""
