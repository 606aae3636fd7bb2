local task = require "payables.task"

task.declare { series = 4, split = "held-out", difficulty = "easy" }
