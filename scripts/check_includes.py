"""Checks that each folder of src/ includes only from itself and the folders listed before it."""

import re
import sys
from pathlib import Path

LAYERS = [
    "guest", "base", "net", "store", "image", "sandbox", "dockerfile", "world", "model", "episode",
    "agent", "grade", "conformance", "task", "rollout", "audit", "service", "explorer", "api", "cli",
]  # fmt: skip
INCLUDE = re.compile(r'#\s*include\s+"([^"/]*)')


def violations(path: Path, layer: str) -> list[str]:
    if layer not in LAYERS:
        return [f"{path}: src/{layer} has no place in the order of layers"]
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    return [
        f"{path}:{number}: src/{layer} may not include from {match[1]}"
        for number, line in enumerate(path.read_text().splitlines(), start=1)
        if (match := INCLUDE.match(line)) and match[1] not in allowed
    ]


def main() -> int:
    sources = sorted(path for path in Path("src").rglob("*") if path.suffix in {".c", ".h", ".cpp"})
    problems = [problem for path in sources for problem in violations(path, path.parts[1])]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
