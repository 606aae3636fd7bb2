-- What the graders share: the rows that the run added, and ways to compare and to score.
local text = require "rollcage.text"

local ledger = {}

function ledger.query(sql, ...)
  return world.query("ledger", sql, { ... })
end

-- The last rowid that a table had at the start.
function ledger.last_at_start(name)
  return world.query_start("ledger", "SELECT coalesce(max(rowid), 0) AS last FROM " .. name)[1].last
end

function ledger.added(name)
  return ledger.query("SELECT * FROM " .. name .. " WHERE rowid > ? ORDER BY rowid", ledger.last_at_start(name))
end

-- Each invoice that a payment of the run paid, with that payment.
function ledger.payments()
  return ledger.query(
    [[SELECT invoice, invoices.vendor, number, payment_lines.amount_cents, discount_cents, payments.date, paid_to
      FROM payments JOIN payment_lines ON payment = payments.id JOIN invoices ON invoices.id = invoice
      WHERE payments.rowid > ? ORDER BY payments.rowid]], ledger.last_at_start("payments")
  )
end

-- Without case, spaces and punctuation, as accounts and descriptions are compared.
function ledger.plain(value)
  return value and (utf8.lower(value):gsub("[%s%p]", ""))
end

function ledger.is_same_document(a, b)
  return a.vendor == b.vendor and text.fold(a.number) == text.fold(b.number)
end

-- Says how a row first differs from the wanted one in some columns, or gives nil. `loose` ones are compared plain.
function ledger.difference(row, wanted, exact, loose)
  for _, columns in ipairs { exact, loose } do
    for _, column in ipairs(columns) do
      local has, wants = row[column], wanted[column]
      if has ~= wants and (columns == exact or ledger.plain(has) ~= ledger.plain(wants)) then
        return ("%s is %s, not %s"):format(column, has or "empty", wants or "empty")
      end
    end
  end
end

-- The share of `count` things that are not among the `faults`.
function ledger.score(count, faults)
  return { score = 1 - #faults / count, reason = faults[1] and text.snippet(table.concat(faults, "; "), 600) }
end

return ledger
