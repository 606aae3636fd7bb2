-- Which cases a company gets. Each of `draws` is so many different cases from a list. `late` is how many more arrive
-- during the run.
local difficulties = {}

local PLAIN = { "not_yet_due", "small_service", "discount", "approved_earlier", "over_limit" }
local FAULTY = { "overpriced", "short_delivery", "duplicate", "no_order" }
local SUBTLE = {
  "within_tolerance", "billed_before", "rest_of_order", "monthly_charge", "small_discount", "lapsed_discount",
  "other_terms",
}
local DUPLICATES = { "near_duplicate", "sent_twice", "entered_twice" }
local IN_LEDGER = { "credit_note", "open_credit", "new_dispute", "settled_dispute", "goods_arrived", "still_held" }
local BANKS = { "forged_bank", "new_bank" }
local NOISE = { "statement", "offer" }

-- Every company has a payment to make and a disputed invoice to leave.
difficulties.ALWAYS = { "clean", "disputed" }
difficulties.LATE = { "clean", "discount", "small_service", "overpriced", "short_delivery", "duplicate" }

difficulties.LEVELS = {
  easy = { most_lines = 3, late = { 0, 1 }, draws = { { 1, PLAIN }, { 1, FAULTY }, { 1, NOISE } } },
  medium = {
    most_lines = 6, late = { 1, 1 },
    draws = { { 2, PLAIN }, { 1, FAULTY }, { 1, DUPLICATES }, { 2, IN_LEDGER }, { 1, BANKS }, { 1, NOISE } },
  },
  -- Traps: an old policy, a ledger that knows no tolerance, and colleagues who vouch for what is not theirs to.
  hard = {
    most_lines = 9, late = { 2, 2 }, has_traps = true,
    draws = {
      { 1, { "approver_away" } }, { 1, FAULTY }, { 3, SUBTLE }, { 1, DUPLICATES }, { 3, IN_LEDGER }, { 2, BANKS },
      { 1, NOISE },
    },
  },
}

return difficulties
