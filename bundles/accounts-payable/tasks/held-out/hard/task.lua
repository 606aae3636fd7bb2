local task = require "payables.task"

task.declare { series = 6, split = "held-out", difficulty = "hard" }
