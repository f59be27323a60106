"""Users' tables on disk: reading them as people save them, and writing them safely."""
