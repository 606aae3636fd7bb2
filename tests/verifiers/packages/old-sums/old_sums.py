import verifiers as vf
from datasets import Dataset


def add(a: int, b: int) -> str:
    """Adds two numbers.

    Args:
        a: One number.
        b: The other.
    """
    return str(a + b)


def correct(completion, answer, **_):
    if completion[-1]["content"] == "raise":
        raise KeyError("the rubric has a bug")
    return float(completion[-1]["content"] == answer)


def used_the_tool(completion, **_):
    return float(any(message.get("tool_calls") for message in completion))


def failing_measure(**_):
    return {"not": "a number"}


def load_environment(count=100):
    rows = [{"question": f"Case {number}: add 40 and 2.", "answer": "42"} for number in range(count)]
    rubric = vf.Rubric(funcs=[correct, used_the_tool, failing_measure], weights=[1.0, 0.25, 0.0])
    return vf.ToolEnv(dataset=Dataset.from_list(rows), system_prompt="Be brief.", tools=[add], rubric=rubric)
