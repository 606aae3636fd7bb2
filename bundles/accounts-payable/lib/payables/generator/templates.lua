-- The layouts of invoices and credit notes. Each takes a form from forms.lua, and gives a PDF.
local sheet = require "payables.generator.sheet"

local templates = {}

local LEFT, RIGHT, PAD = 50, 545, 10
local WIDTHS = { position = 50, quantity = 70, price = 85, amount = 90 }
local BOLD, TO_RIGHT, HEADING = { bold = true }, { right = true }, { bold = true, size = 16 }

-- The functions below draw from y down, and give the y after that.
local function stack(page, x, y, texts)
  for index, text in ipairs(texts) do
    page:text(x, y + 14 * (index - 1), text, index == 1 and BOLD or nil)
  end
  return y + 14 * #texts
end

local function labelled(page, x, y, pairs_of_texts, value_x)
  for index, pair in ipairs(pairs_of_texts) do
    page:text(x, y + 14 * (index - 1), pair[1], BOLD)
    page:text(value_x, y + 14 * (index - 1), pair[2])
  end
  return y + 14 * #pairs_of_texts
end

-- As "Label: value", so many to a line.
local function inline(page, y, pairs_of_texts, across)
  for index, pair in ipairs(pairs_of_texts) do
    page:text(LEFT + (index - 1) % across * 260, y + (index - 1) // across * 14, pair[1] .. ": " .. pair[2])
  end
  return y + (#pairs_of_texts + across - 1) // across * 14
end

local function totals(page, y, form)
  for index, pair in ipairs(form.totals) do
    page:text(320, y + 16 * index, pair[1], index == #form.totals and BOLD or nil)
    page:text(RIGHT - PAD, y + 16 * index, pair[2], TO_RIGHT)
  end
  return y + 16 * #form.totals + 34
end

local function row(page, y, columns, cells, is_head)
  local x, spare = LEFT, RIGHT - LEFT
  for _, column in ipairs(columns) do
    spare = spare - (WIDTHS[column] or 0)
  end
  for _, column in ipairs(columns) do
    local width, is_number = WIDTHS[column] or spare, column ~= "description"
    page:text(is_number and x + width - PAD or x + PAD, y, cells[column], { right = is_number, bold = is_head })
    x = x + width
  end
  return y + 20
end

-- Starts a second page before the row that does not fit, and gives its y. Otherwise nil.
local function turn_page(page, y, form, index)
  if index == form.style.rows_on_a_page + 1 then
    page:text(320, y + 14, "Carried forward")
    page:text(RIGHT - PAD, y + 14, form.rows[index - 1].so_far, TO_RIGHT)
    page:text(LEFT, page.height - 40, "Page 1 of 2")
    page:new_page()
    page:text(LEFT, 60, form.sender[1] .. ", continued", BOLD)
    page:text(LEFT, page.height - 40, "Page 2 of 2")
    return 100
  end
end

local function grid(page, y, form, is_shaded)
  for index, cells in ipairs(form.rows) do
    local top = turn_page(page, y, form, index)
    if top or index == 1 then
      y = top or y
      if is_shaded then
        page:shade(LEFT, RIGHT, y - 13, y + 6)
      end
      page:rule(LEFT, RIGHT, y + 6)
      y = row(page, y, form.style.columns, form.style.labels, true)
    end
    y = row(page, y, form.style.columns, cells)
  end
  page:rule(LEFT, RIGHT, y - 10)
  return y
end

-- The sender on the left, and the details beside the customer.
function templates.classic(form)
  local page = sheet.new(form.style.font, form.style.is_letter_size)
  page:text(310, 70, form.title, HEADING)
  stack(page, LEFT, 70, form.sender)
  stack(page, LEFT, 140, form.customer)
  local y = labelled(page, 310, 140, form.details, 410)
  y = totals(page, grid(page, y + 40, form), form)
  labelled(page, LEFT, y, form.remittance, 140)
  return page:bytes()
end

-- A band across the top, and the details under their labels.
function templates.banner(form)
  local page = sheet.new(form.style.font, form.style.is_letter_size)
  page:shade(0, page.width, 30, 110)
  page:text(LEFT, 62, form.sender[1], HEADING)
  page:text(LEFT, 82, form.sender[2])
  page:text(LEFT, 96, form.sender[3])
  page:text(LEFT, 140, form.title, HEADING)
  for index, pair in ipairs(form.details) do
    stack(page, LEFT + (index - 1) % 3 * 170, 170 + (index - 1) // 3 * 36, pair)
  end
  local y = stack(page, LEFT, 250, form.customer)
  inline(page, totals(page, grid(page, y + 30, form, true), form), form.remittance, 2)
  return page:bytes()
end

-- From a typewriter, with the bank's details at the top.
function templates.typed(form)
  local page = sheet.new("Courier", form.style.is_letter_size)
  local y = inline(page, stack(page, LEFT, 60, form.sender), form.remittance, 1)
  y = stack(page, LEFT, y + 20, form.customer)
  page:text(LEFT, y + 24, form.title, BOLD)
  y = inline(page, y + 44, form.details, 1)
  totals(page, grid(page, y + 26, form), form)
  return page:bytes()
end

-- The goods come first, and the details are on a slip to tear off.
function templates.slip(form)
  local page = sheet.new(form.style.font, form.style.is_letter_size)
  page:text(LEFT, 64, form.title, HEADING)
  stack(page, LEFT, 96, form.customer)
  stack(page, 320, 96, form.sender)
  totals(page, grid(page, 180, form, true), form)
  page:rule(20, page.width - 20, 600)
  page:text(LEFT, 620, "Please return this slip", BOLD)
  inline(page, inline(page, 644, form.details, 2) + 8, form.remittance, 2)
  return page:bytes()
end

-- The totals come first, and each line is a block in place of a table's row.
function templates.docket(form)
  local page = sheet.new(form.style.font, form.style.is_letter_size)
  page:text(LEFT, 64, form.title, HEADING)
  local y = totals(page, 80, form)
  y = labelled(page, LEFT, y, form.details, 170)
  y = labelled(page, LEFT, y, form.remittance, 170) + 24
  for index, cells in ipairs(form.rows) do
    y = turn_page(page, y, form, index) or y
    page:text(LEFT, y, cells.description, BOLD)
    page:text(LEFT + 20, y + 13, cells.quantity .. " x " .. cells.price)
    page:text(RIGHT - PAD, y + 13, cells.amount, TO_RIGHT)
    page:rule(LEFT, RIGHT, y + 20)
    y = y + 34
  end
  stack(page, LEFT, y + 20, form.sender)
  stack(page, 320, y + 20, form.customer)
  return page:bytes()
end

return templates
