from secret_word.taskset import WordTaskset

__all__ = ["WordTaskset"]
