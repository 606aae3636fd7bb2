local task = require "payables.task"

task.declare { series = 5, split = "held-out", difficulty = "medium" }
