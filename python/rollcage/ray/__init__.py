"""Runs on a Ray cluster. It needs `pip install 'rollcage[ray]'`, and has nothing to call.

For `rollcage run --cluster` and `Run(cluster=...)`, the engine starts `python -m rollcage.ray`. That asks Ray
for nodes and starts a server on each. Episodes never pass through Python or Ray. See docs/cluster.md.
"""
