"""Turns the rows of `rollcage export jsonl`, on standard input, into Parquet on standard output."""

import base64
import json
import sys
from typing import Any

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    sys.exit(f"Parquet takes pyarrow, which {sys.executable} lacks; pip install 'rollcage[parquet]'")

ROW_GROUP_BYTES = 32 << 20

TEXT = pa.string()
IMAGE = pa.struct({"bytes": pa.binary(), "path": TEXT})
CALL = pa.struct({"id": TEXT, "type": TEXT, "function": pa.struct({"name": TEXT, "arguments": TEXT})})
MESSAGE = pa.struct(
    {
        "role": TEXT,
        "content": pa.list_(pa.struct({"type": TEXT, "text": TEXT})),
        "reasoning_content": TEXT,
        "tool_calls": pa.list_(CALL),
        "tool_call_id": TEXT,
    }
)
SAMPLE = pa.struct(
    {
        "token_ids": pa.list_(pa.int32()),
        "loss_mask": pa.list_(pa.int8()),
        "logprobs": pa.list_(pa.float64()),
        "agent": TEXT,
        "turns": pa.list_(pa.struct(dict.fromkeys(["start", "end", "event", "policy_version"], pa.int64()))),
        "images": pa.list_(pa.struct({"turn": pa.int64(), "mime_type": TEXT, "image": IMAGE})),
    }
)
COLUMNS = {
    **dict.fromkeys(["run", "episode", "task", "task_version", "agent"], TEXT),
    **dict.fromkeys(["repeat", "attempt", "seed"], pa.int64()),
    "status": TEXT,
    "reward": pa.float64(),
    **dict.fromkeys(["stop", "fault", "error"], TEXT),
    "trainable": pa.bool_(),
    **dict.fromkeys(["untrainable", "group", "from"], TEXT),
    "messages": pa.list_(MESSAGE),
    "images": pa.list_(IMAGE),
    "samples": pa.list_(SAMPLE),
}


def feature(kind: Any) -> object:
    """A type as the library `datasets` describes it, which is how it knows an image."""
    if kind == IMAGE:
        return {"_type": "Image"}
    if pa.types.is_list(kind):
        return {"_type": "List", "feature": feature(kind.value_type)}
    if pa.types.is_struct(kind):
        return {field.name: feature(field.type) for field in kind}
    return {"_type": "Value", "dtype": "float64" if kind == pa.float64() else str(kind)}


def image(encoded: str) -> dict[str, bytes]:
    """What an agent sent as an image may be anything. That must not stop an export, or shift the others."""
    try:
        return {"bytes": base64.urlsafe_b64decode(encoded + "==")}
    except ValueError:
        return {"bytes": b""}


def convert(row: dict[str, Any]) -> dict[str, Any]:
    row["images"] = []
    for message in row["messages"]:
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        for part in message["content"]:
            if part["type"] == "image_url":
                part["type"] = "image"
                row["images"].append(image(part.pop("image_url")["url"].partition(";base64,")[2]))
    for sample in row["samples"]:
        for shown in sample["images"]:
            shown["image"] = image(shown.pop("base64"))
    return row


def main() -> None:
    features = {name: feature(kind) for name, kind in COLUMNS.items()}
    schema = pa.schema(COLUMNS, {"huggingface": json.dumps({"info": {"features": features}})})
    with pq.ParquetWriter(sys.stdout.buffer, schema, compression="zstd") as writer:
        batches, size = [], 0
        for line in sys.stdin.buffer:
            batches.append(pa.RecordBatch.from_pylist([convert(json.loads(line))], schema))
            # A batch has dozens of buffers, which nbytes counts at less than they take.
            size += batches[-1].nbytes + (16 << 10)
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(batches))
                batches, size = [], 0
        if batches:
            writer.write_table(pa.Table.from_batches(batches))


main()
