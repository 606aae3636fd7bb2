local task = require "payables.task"

task.declare { series = 1, split = "train", difficulty = "easy" }
