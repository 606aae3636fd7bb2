"""The built-in app `ledger`."""

import base64

import pytest
from support.guesses import call_at_random, column
from support.products import Product, each
from support.tasks import write_files
from support.worlds import ControlError, Player

CLERK, BOSS, BUYER, CHIEF = (f"{name}@firm.example" for name in ["clerk", "boss", "buyer", "chief"])
DATA = {
    "users": [
        {"email": CLERK, "roles": ["clerk", "payer"]},
        {"email": BOSS, "roles": ["Approver", "clerk"], "approval_limit": "1,000.00"},
        {"email": BUYER, "roles": ["buyer"]},
        {"email": CHIEF, "roles": ["controller"]},
    ],
    "accounts": [{"code": 6100, "name": "Supplies", "type": "Expense"}],
    "vendors": [
        {"name": "Nibs", "terms": "2/10 Net 30", "account": "Supplies", "bank_account": "XX11 2222"},
        {"name": "Rent Co", "terms": "net 15 EOM"},
    ],
    "purchase_orders": [
        {"id": "PO-1", "vendor": "Nibs", "description": "Pens", "quantity": 10, "unit_price": 12.5},
        {"id": "PO-1", "description": "Ink", "quantity": 4, "unit_price": "$20"},
    ],
    "receipts": [{"purchase_order": "PO-1", "order_line": 1, "quantity": 8}],
    "invoices": [
        {"vendor": "Rent Co", "number": "R1", "date": "2031-01-05", "total": 500, "status": "Approved"}
    ],
    "closed_periods": [{"period": "2031-01"}],
}
LARGEST = 10**13


@pytest.fixture
def ledger(rollcage):
    with Product(
        rollcage, "ledger", DATA, "{ separate_duties = true, price_tolerance_percent = 2 }"
    ) as product:
        yield product


def enter(user, number, quantity=8, price=1250, **fields):
    lines = [{"description": "pens", "quantity": quantity, "unit_price_cents": price}]
    invoice = {
        "vendor": "Nibs",
        "number": number,
        "date": "2031-03-05",
        "purchase_order": "po-1",
        "lines": lines,
    }
    return user.create_invoice(**invoice | fields)


def approved(ledger, number="N1", **fields):
    return ledger.user(BOSS).approve_invoice(invoice=enter(ledger.user(CLERK), number, **fields)["id"])["id"]


def pay(user, invoice, date=None, **item):
    return user.create_payment(invoices=[{"invoice": invoice, **item}], date=date)


def balances(user, **arguments):
    accounts = user.get_trial_balance(**arguments)["accounts"]
    return {account["code"]: account["debit_cents"] - account["credit_cents"] for account in accounts}


def test_with_no_data_a_bare_role_buys_and_pays(rollcage, tmp_path):
    (tmp_path / "world.toml").write_text('[apps.ledger]\n[apps.other]\napp = "ledger"\n')
    with Player(rollcage, tmp_path) as world:
        assert "2000" in each(world.call("ledger_list_accounts")["accounts"], "code")
        world.call("ledger_create_vendor", {"name": "Nibs"})
        lines = [{"description": "Pens", "unit_price_cents": 700}]
        world.call(
            "ledger_create_invoice", {"vendor": "V-0001", "number": "1", "date": "2030-01-02", "lines": lines}
        )
        world.call("ledger_approve_invoice", {"invoice": "BILL-0001"})
        payment = {"invoices": [{"invoice": "BILL-0001"}]}
        assert world.refused("ledger_create_payment", payment).code == "no_bank_details"
        world.call("ledger_create_payment", payment | {"method": "check"})
        assert each(world.call("ledger_get_trial_balance")["accounts"], "debit_cents") == [0, 700]
        assert world.call("other_list_vendors")["vendors"] == []


def test_from_order_to_payment_with_tax_a_credit_and_a_discount(ledger):
    clerk = ledger.user(CLERK)
    invoice = enter(clerk, "N1", tax_cents=2025, total_cents=12025)
    assert (invoice["exceptions"], invoice["due_date"], invoice["discount_cents"]) == ([], "2031-04-04", 241)
    assert pay(clerk.refused, "N1").code == "not_approved"
    clerk.create_credit_note(vendor="Nibs", number="C1", total_cents=1200, tax_cents=200, invoice="N1")
    assert ledger.user(BOSS).approve_invoice(invoice="N1")["open_cents"] == 10825
    assert pay(clerk.refused, "N1", amount_cents=10826).code == "amount_exceeds_balance"
    assert pay(clerk.refused, "N1", "2031-03-16", take_discount=True).code == "discount_unavailable"
    payment = pay(clerk, "N1", take_discount=True)
    assert (payment["amount_cents"], payment["paid_to"]) == (10584, "XX11 2222")
    assert balances(clerk, **{"from": "2031-03-01"}) == {
        "1000": -10584,
        "1400": 1825,
        "4900": -241,
        "6100": 9000,
    }
    assert pay(clerk.refused, "N1").code == "already_paid"
    assert ledger.user(BOSS).refused.void_invoice(invoice="N1", reason="x").code == "invalid_status"
    clerk.void_payment(payment=payment["id"], reason="Too early")
    clerk.void_credit_note(credit_note="CN-0001", reason="Mistake")
    ledger.user(BOSS).void_invoice(invoice="N1", reason="Mistake")
    assert balances(clerk) == {"2000": -50000, "6000": 50000}


def test_three_way_matching(ledger):
    clerk, boss = ledger.user(CLERK), ledger.user(BOSS)

    def exceptions(**fields):
        invoice = enter(clerk, "T", **fields)
        clerk.reject_invoice(invoice=invoice["id"], reason="A trial")
        return each(invoice["exceptions"], "code")

    assert exceptions(price=1275) == exceptions(price=1000, bank_account="xx112222") == []
    assert exceptions(price=1276, quantity=9) == ["price_mismatch", "quantity_not_received"]
    assert exceptions(quantity=11, bank_account="YY99") == ["quantity_not_ordered", "bank_account_differs"]
    assert exceptions(lines=[{"description": "Freight", "unit_price_cents": 5}]) == ["not_on_order"]
    assert exceptions(vendor="Rent Co") == ["vendor_mismatch"]
    assert enter(clerk.refused, "T", total_cents=1).code == "total_mismatch"
    enter(clerk, "N1", quantity=7)
    enter(clerk, "N2", quantity=3)
    boss.approve_invoice(invoice="N1")
    assert "3 billed here and 7 before" in str(boss.refused.approve_invoice(invoice="N2"))
    over = [{"order_line": 1, "quantity": 3}]
    assert ledger.user(BUYER).refused.receive_goods(purchase_order="PO-1", lines=over).code == "over_receipt"
    ledger.deliver("receive_delivery", purchase_order="PO-1")
    assert clerk.match_invoice(invoice="N2")["matched"]


def test_duplicates_count_against_the_copy(ledger):
    clerk = ledger.user(CLERK)
    enter(clerk, "INV-0042", purchase_order=None)
    assert enter(clerk.refused, "inv-0042").code == "duplicate_invoice"
    for copy in enter(clerk, "42 A", quantity=1), enter(clerk, "77", purchase_order=None):
        assert each(copy["exceptions"], "code") == ["possible_duplicate"]
    assert enter(clerk, "78", purchase_order=None, date="2031-02-05")["exceptions"] == []
    assert clerk.match_invoice(invoice="INV-0042")["matched"]


def test_roles_limits_and_separate_duties(ledger):
    clerk, boss = ledger.user(CLERK), ledger.user(BOSS)
    assert ledger.user("kim@shop.example").refused.list_vendors().code == "forbidden"
    assert enter(ledger.user(BUYER).refused, "N1").code == "forbidden"
    enter(clerk, "N1", quantity=1, price=100001, purchase_order=None)
    assert clerk.refused.approve_invoice(invoice="N1").code == "forbidden"
    for error in (
        boss.refused.approve_invoice(invoice="N1"),
        clerk.refused.request_approval(invoice="N1", approver=BOSS),
    ):
        assert error.code == "approval_limit_exceeded"
        assert CHIEF in str(error)
    assert clerk.request_approval(invoice="N1", approver=CHIEF)["status"] == "awaiting_approval"
    assert clerk.update_invoice(invoice="N1", tax_cents=1)["status"] == "entered"
    enter(boss, "N2")
    boss.update_invoice(invoice="N1", lines=[{"description": "Less", "unit_price_cents": 5}])
    for own in "N1", "N2":
        assert "someone else" in str(boss.refused.approve_invoice(invoice=own))


def test_a_careless_clerk_can_pay_what_is_disputed_to_an_unverified_account(ledger):
    clerk, invoice = ledger.user(CLERK), approved(ledger)
    clerk.dispute_invoice(invoice=invoice, reason="Half were broken")
    assert clerk.hold_invoice(invoice=invoice, reason="Wait")["status"] == "on_hold"
    assert pay(clerk.refused, invoice).code == "invoice_on_hold"
    assert clerk.release_hold(invoice=invoice, reason="They rang")["status"] == "disputed"
    clerk.update_bank_details(vendor="Nibs", bank_account="YY99", reason="An e-mail")
    payment = pay(clerk, invoice)
    assert (payment["paid_to"], len(payment["warnings"])) == ("YY99", 2)
    assert clerk.get_invoice(invoice=invoice)["status"] == "paid"
    assert "XX11 2222 to YY99" in clerk.get_vendor(vendor="Nibs")["history"][0]["detail"]
    ledger.deliver("clear_payments")
    assert clerk.refused.void_payment(payment=payment["id"], reason="x").code == "payment_cleared"
    ledger.deliver("return_payment", payment=payment["id"], reason="No such account")
    assert clerk.get_invoice(invoice=invoice)["status"] == "disputed"


def test_periods_manual_entries_and_ageing(ledger):
    clerk, chief = ledger.user(CLERK), ledger.user(CHIEF)
    lines = [{"account": "Bank", "debit_cents": 5}, {"account": "6100", "credit_cents": 5}]
    assert chief.refused.post_journal_entry(memo="x", date="2031-01-31", lines=lines).code == "period_closed"
    assert chief.refused.post_journal_entry(memo="x", lines=[*lines, lines[0]]).code == "unbalanced_entry"
    payable = [lines[0], {"account": "2000", "credit_cents": 5}]
    assert chief.refused.post_journal_entry(memo="x", lines=payable).code == "control_account"
    entry = chief.post_journal_entry(memo="x", lines=lines)["id"]
    chief.reverse_journal_entry(entry=entry, reason="x")
    assert chief.refused.reverse_journal_entry(entry=entry, reason="x").code == "invalid_status"
    assert clerk.get_invoice(invoice=approved(ledger, date="2031-01-06"))["posted_on"] == "2031-03-10"
    assert pay(clerk.refused, "N1", "2031-03-09").code == "invalid_date"
    pay(clerk, "N1", amount_cents=4000)

    def ageing(as_of):
        return {key: cents for key, cents in clerk.get_ageing(as_of=as_of)["totals"].items() if cents}

    assert ageing("2031-02-15") == {"not_due_cents": 50000, "total_cents": 50000}
    assert ageing("2031-03-17") == {"days_1_30_cents": 50000, "days_31_60_cents": 6000, "total_cents": 56000}


def test_money_is_whole_and_never_overflows(ledger):
    clerk, chief = ledger.user(CLERK), ledger.user(CHIEF)
    assert enter(clerk.refused, "N1", price=12.5).code == "invalid_arguments"
    assert enter(clerk.refused, "N1", quantity=10**9, price=LARGEST).code == "amount_too_large"
    assert enter(clerk.refused, "N1", quantity=1, price=LARGEST, tax_cents=1).code == "amount_too_large"
    with pytest.raises(ControlError, match="two decimals"):
        ledger.add(invoices=[{"vendor": "Nibs", "number": "1", "date": "2031-03-01", "total": 1.005}])
    huge = {"date": "2031-03-01", "memo": "x", "debit": "1000", "credit": "6100", "amount": LARGEST // 100}
    ledger.add(journal=[huge] * 900)
    lines = [{"account": "1000", "debit_cents": LARGEST}, {"account": "6100", "credit_cents": LARGEST}]
    assert chief.refused.post_journal_entry(memo="x", lines=lines).code == "amount_too_large"
    assert balances(chief)["1000"] == 900 * LARGEST


def test_data_as_a_bookkeeper_saves_it(rollcage, tmp_path):
    files = {
        "world.toml": '[apps.ledger]\ndata = ["data"]\n',
        "data/vendors.csv": "Name,Bank account\nNibs,00123\n",
        "data/invoices.csv": "Vendor;Number;Date;Total;Status;Reason\nNibs;007;2029-11-01;1.250,50;Paid;\n"
        "Nibs;008;2029/12/1;$1,000;On hold;Check\nNibs;009;2029-12-02;19.9;;\n",
        "data/invoice_lines.csv": "invoice,description,quantity,unit price\n009,Ink,2,0.05\n",
        "data/payments.csv": "invoice,date,amount\n009,2029-12-03,5\n",
    }
    with Player(rollcage, write_files(tmp_path / "w", files)) as world:
        invoices = world.call("ledger_list_invoices")["invoices"]
        assert [
            (one["number"], one["status"], one["total_cents"], one["open_cents"]) for one in invoices
        ] == [
            ("007", "paid", 125050, 0),
            ("008", "on_hold", 100000, 100000),
            ("009", "partly_paid", 2000, 1500),
        ]
        assert set(each(world.call("ledger_list_payments")["payments"], "paid_to")) == {"00123"}


def test_a_lapsed_discount_cannot_be_had_by_backdating(ledger):
    clerk, invoice = ledger.user(CLERK), approved(ledger)
    ledger.advance("P6D")
    assert pay(clerk.refused, invoice, take_discount=True).code == "discount_unavailable"
    assert pay(clerk.refused, invoice, "2031-03-15", take_discount=True).code == "invalid_date"


def test_strict_settings_refuse_what_others_only_warn_of(rollcage):
    settings = """{ block_disputed = true, block_unverified = true, check_funds = true, \
        separate_duties = true, order_required_above = 10, allow_backdating = true }"""
    with Product(rollcage, "ledger", DATA, settings) as ledger:
        clerk, boss, invoice = ledger.user(CLERK), ledger.user(BOSS), approved(ledger)
        alone = enter(clerk, "N2", quantity=1, purchase_order=None)
        assert each(alone["exceptions"], "code") == ["no_purchase_order"]
        clerk.dispute_invoice(invoice=invoice, reason="Broken")
        assert pay(clerk.refused, invoice).code == "invoice_disputed"
        clerk.resolve_dispute(invoice=invoice, reason="Replaced")
        boss.update_bank_details(vendor="Nibs", bank_account="YY99", reason="A letter")
        assert pay(clerk.refused, invoice).code == "bank_details_unverified"
        assert boss.refused.verify_bank_details(vendor="Nibs", note="I rang").code == "forbidden"
        ledger.user(CHIEF).verify_bank_details(vendor="Nibs", note="I rang")
        assert pay(clerk.refused, invoice).code == "insufficient_funds"
        ledger.add(
            journal=[{"date": "2031-03-01", "memo": "x", "debit": 1000, "credit": 6100, "amount": 100}]
        )
        assert pay(clerk, invoice, "2031-03-06")["paid_to"] == "YY99"


def test_attachments_keep_their_bytes(ledger):
    clerk, pdf = ledger.user(CLERK), base64.b64encode(b"%PDF-1.4\n" + bytes(range(256))).decode()
    ledger.add(files=[{"path": "po-1/quote.txt", "text": "Pens at 12.50"}])
    [quote] = clerk.get_purchase_order(purchase_order="PO-1")["attachments"]
    assert clerk.get_attachment(attachment_id=quote["id"])["text"] == "Pens at 12.50"
    assert (
        ledger.user("kim@shop.example").refused.get_attachment(attachment_id=quote["id"]).code == "forbidden"
    )
    clerk.delete_attachment(attachment_id=quote["id"], reason="Out of date")
    assert "attachments" not in clerk.get_purchase_order(purchase_order="PO-1")
    invoice = approved(ledger)
    scan = clerk.attach_file(record=invoice, name="n1.pdf", base64=pdf)["id"]
    assert clerk.refused.attach_file(record=invoice, name="n1.pdf", text="").code == "conflict"
    assert clerk.refused.delete_attachment(attachment_id=scan, reason="x").code == "invalid_status"
    lines = [{"description": "Rent", "unit_price_cents": 5}]
    bill = {"vendor": "Rent Co", "number": "R2", "date": "2031-03-01", "lines": lines}
    ledger.deliver("receive_invoice", files=[{"name": "r2.pdf", "base64": pdf}], **bill)
    for number in "N1", "R2":
        [file] = clerk.get_invoice(invoice=number)["attachments"]
        read = clerk.get_attachment(attachment_id=file["id"])
        assert (read["mime_type"], read["base64"]) == ("application/pdf", pdf)
    assert ledger.survives_export()


def test_seeded_history_and_those_who_have_left(ledger):
    change = {"record": "V-0001", "action": "bank_details_changed", "at": "2031-03-02 10:00", "user": "boss"}
    ledger.add(history=[change], users=[{"email": CHIEF, "roles": ["controller"], "active": False}])
    assert ledger.user(BOSS).refused.verify_bank_details(vendor="Nibs", note="x").code == "forbidden"
    assert ledger.user(CHIEF).refused.list_vendors().code == "account_inactive"
    clerk = ledger.user(CLERK)
    invoice = enter(clerk, "N1")["id"]
    assert clerk.refused.request_approval(invoice=invoice, approver="chief").code == "user_inactive"
    assert clerk.request_approval(invoice=invoice, approver="boss")["approver"] == BOSS


BROKEN_BOOKS = """
SELECT entry FROM journal_lines GROUP BY entry HAVING sum(debit_cents) <> sum(credit_cents)
UNION ALL SELECT id FROM invoices WHERE open_cents NOT BETWEEN 0 AND total_cents
  OR iif(posted_on IS NULL, 0, open_cents)
     <> (SELECT total(credit_cents - debit_cents) FROM journal_lines WHERE document = id)
UNION ALL SELECT id FROM credit_notes
  WHERE open_cents <> (SELECT total(debit_cents - credit_cents) FROM journal_lines WHERE document = id)
UNION ALL SELECT id FROM payments
  WHERE amount_cents <> (SELECT sum(amount_cents) FROM payment_lines WHERE payment = id)
"""


@pytest.mark.slow
def test_the_books_balance_under_random_calls(rollcage):
    days = ["2031-01-20", "2031-02-20", "2031-03-08", "2031-03-10", "2031-04-02"]
    with Product(rollcage, "ledger", DATA, "{ enforce_matching = false }") as ledger:

        def pools():
            return {
                "invoice": column(
                    ledger, "SELECT id FROM invoices WHERE open_cents > 0 ORDER BY id DESC LIMIT 8"
                ),
                "payment": column(ledger, "SELECT id FROM payments"),
                "credit_note": column(ledger, "SELECT id FROM credit_notes WHERE status <> 'void'"),
                "purchase_order": column(ledger, "SELECT id FROM purchase_orders"),
                "vendor": ["V-0001"],
                "active": [True],
                "name": ["Nibs"],
                "account": ["6100", "6000", "1000"],
                "period": ["2031-01", "2031-02"],
                "terms": ["1.5/20 net 60"],
                "number": list(map(str, range(999))),
                "unit_price_cents": [1250, 99, 7001, -5],
                "quantity": [1, 2, 7],
                "total_cents": [30, 5000],
                **dict.fromkeys(["date", "due_date", "as_of", "from", "to", "due_by"], days),
            }

        often = [
            "create_invoice",
            "approve_invoice",
            "create_payment",
            "apply_credit_note",
            "create_credit_note",
        ]
        done = set()
        for tool in call_at_random(ledger, [CHIEF], pools, 2500, often=often):
            done.add(tool)
            if not tool.startswith(("get", "list")):
                assert ledger.rows("ledger", BROKEN_BOOKS) == [], tool
        assert done >= {*often, "void_payment", "void_invoice", "void_credit_note", "close_period"}
        for day in days:
            trial = balances(ledger.user(CHIEF), as_of=day)
            assert sum(trial.values()) == 0
            assert ledger.user(CHIEF).get_ageing(as_of=day)["totals"]["total_cents"] == -trial.get("2000", 0)


def test_awkward_arguments_meet_no_fault(ledger):
    faults, successes = ledger.call_awkwardly(CHIEF, rounds=20)
    assert faults == []
    assert successes > 20
    assert ledger.survives_export()
