import verifiers.v1 as vf


class Hints(vf.Toolset[vf.ToolsetConfig]):
    TOOL_PREFIX = "hints"

    @vf.tool
    def letters(self) -> str:
        """The word's letters, sorted."""
        return "ceinqu"


if __name__ == "__main__":
    Hints.run()
