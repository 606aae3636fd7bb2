"""Writes the package's rows to /opt/hub/rows.jsonl. It runs while the image is built."""

import itertools
import json
import sys

from package import HOME, UnusableError, open_package, read_wish


def main() -> None:
    wish = read_wish()
    package = open_package()
    limit = wish["limit"] or None
    count = 0
    with (HOME / "rows.jsonl").open("w") as file:
        for prompt, row in itertools.islice(package.rows(wish["split"], limit), limit):
            text = prompt.encode(errors="replace").decode().replace("\0", "") or "The package will begin."
            # As text, a row keeps what other readers of JSON would change: NaN, long integers, NUL.
            print(json.dumps({"id": str(count), "prompt": text, "row": json.dumps(row)}), file=file)
            count += 1
    if not count:
        raise UnusableError("it has no rows")
    if package.needs_itself_in_work:
        (HOME / "colocated").touch()


if __name__ == "__main__":
    try:
        main()
    except UnusableError as error:
        sys.exit(f"the package cannot be used: {error}")
