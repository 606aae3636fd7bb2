-- What reading one PDF may cost, and how the reader gives up.
local budget = {}

function budget.refuse(cause)
  error { cause = cause }
end

function budget.new()
  return {
    steps = 250000, -- Tokens, codes of fonts, and the like.
    bytes = 3000000, -- Unpacked, or run as a page's content.
    glyphs = 400000,
  }
end

function budget.spend(left, kind, amount)
  left[kind] = left[kind] - amount
  if left[kind] < 0 then
    budget.refuse("it is too long or too complex")
  end
end

function budget.check_depth(depth)
  if depth > 32 then
    budget.refuse("its parts nest too deeply")
  end
end

return budget
