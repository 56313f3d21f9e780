"""Print each line of a JSON Lines file as a flattened row."""

from __future__ import annotations

import json
import sys


def flatten(prefix: str, source: dict[str, object], row: dict[str, object]) -> None:
    """Add an object's values to a row, leaving out the empty ones."""
    for key, value in source.items():
        if type(value) is dict:
            flatten(prefix + key + "_", value, row)
        elif type(value) is list:
            if value:
                row[prefix + key] = [json.dumps(v) if type(v) in (dict, list) else v for v in value]
        elif value is not None:
            row[prefix + key] = value


def main(path: str) -> None:
    """Write the rows of a file to standard output."""
    write = sys.stdout.write
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            row: dict[str, object] = {}
            flatten("", json.loads(line), row)
            write(json.dumps(row) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
