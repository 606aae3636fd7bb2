local task = require "payables.task"

task.declare { series = 3, split = "train", difficulty = "hard" }
