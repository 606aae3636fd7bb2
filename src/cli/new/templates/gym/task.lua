-- The reward is the sum of the steps' rewards, from the journal that the referee keeps.

-- The most that an agent earns if it stops before the environment ends. Lower it if steps cost reward.
local UNFINISHED = math.huge

local function read_journal()
  for _, file in ipairs(world.data("environment").files) do
    if file.path == "journal.jsonl" then
      return file.text
    end
  end
end

grader {
  name = "return",
  run = function()
    local sum, steps, has_ended = 0, 0, false
    for line in read_journal():gmatch("[^\n]+") do
      local entry = json.decode(line)
      if entry.reward then
        sum, steps, has_ended = sum + entry.reward, steps + 1, entry.terminated or entry.truncated
      end
    end
    return {
      score = has_ended and sum or math.min(sum, UNFINISHED),
      reason = ("the environment %s after %d steps"):format(has_ended and "ended" or "had not ended", steps),
    }
  end,
}
