local task = require "payables.task"

task.declare { series = 2, split = "train", difficulty = "medium" }
