"""The text of PDFs, as the built-in apps give it with `as_text`."""

import base64
import random
import subprocess
import zlib

import pytest
from support.products import Product

ANN = "ann@firm.example"
HELVETICA = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
PAGE = rb"""BT /F 10 Tf 300 700 Td (\200 1,250.00) Tj -250 0 Td (Caf\351 \(large\)) Tj
  12 TL (second) ' T* [(ker) 20 (ned) -400 <776f726473>] TJ ET"""
TEXT = "Café (large)  € 1,250.00\nsecond\nkerned words\n"


def stream(content, keys=b""):
    return b"<< /Length %d %s >>\nstream\n%s\nendstream" % (len(content), keys, content)


def pdf(*pages, font=HELVETICA, more=()):
    """Each page is a stream. The objects in `more` count from 4, and the first is also the form /X."""
    objects = [b"<< /Type /Catalog /Pages 2 0 R >>", b"", font, *more]
    kids = []
    for page in pages:
        objects += [page, b"<< /Type /Page /Parent 2 0 R /Contents %d 0 R >>" % (len(objects) + 1)]
        kids.append(b"%d 0 R" % len(objects))
    resources = b"/MediaBox [0 0 600 800] /Resources << /Font << /F 3 0 R >> /XObject << /X 4 0 R >> >>"
    objects[1] = b"<< /Type /Pages /Kids [%s] /Count %d %s >>" % (b" ".join(kids), len(kids), resources)
    body, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, value in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(body)
        body += b"%d 0 obj\n%s\nendobj\n" % (number, value)
    trailer = b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, len(body))
    return body + table + trailer


def packed(content, level=9):
    return stream(zlib.compress(content, level), b"/Filter /FlateDecode")


def encoded(data):
    return base64.b64encode(data).decode()


def qpdf(folder, data, *flags):
    (folder / "in.pdf").write_bytes(data)
    return subprocess.run(["qpdf", *flags, folder / "in.pdf", "-"], capture_output=True, check=True).stdout


@pytest.fixture
def read(rollcage):
    """Gives a PDF's text, or the error's code and message."""
    with Product(rollcage, "drive", {}) as drive:

        def text_of(data):
            drive.add(documents=[{"path": "/a.pdf", "base64": encoded(data)}])
            arguments = {"file": "/a.pdf", "as_text": True, "length": 1 << 20}
            answer = drive.send({"tool": "drive_read_file", "arguments": arguments})
            return (
                answer["result"]["text"]
                if "result" in answer
                else "{code}: {message}".format(**answer["error"])
            )

        yield text_of


def test_each_way_of_storing_a_page_gives_one_text(read, tmp_path):
    plain = pdf(stream(PAGE), stream(PAGE))
    noise = b"%" + base64.b64encode(random.Random(1).randbytes(20000)) * 5 + b"\n"
    both = b"/Filter [/ASCII85Decode /FlateDecode]"
    update = b"4 0 obj\n%s\nendobj\ntrailer << /Root 1 0 R >>" % stream(PAGE)
    for name, data in {
        "plain": plain,
        "object streams": qpdf(tmp_path, plain, "--object-streams=generate"),
        "linearised": qpdf(tmp_path, plain, "--linearize"),
        "with comments": qpdf(tmp_path, plain, "--qdf"),
        "stored and long": pdf(packed(noise + PAGE, 0), packed(noise + PAGE)),
        "as ASCII": pdf(
            stream(base64.a85encode(zlib.compress(PAGE)) + b"~>", both),
            stream(PAGE.hex().encode() + b">", b"/Filter /ASCIIHexDecode"),
        ),
        "updated": pdf(stream(b""), stream(PAGE)) + update,
        "wrong lengths": plain.replace(b"/Length 1", b"/Length 2"),
        "turned": pdf(stream(b"0 1 -1 0 800 0 cm " + PAGE), stream(b"q 2 0 0 2 0 0 cm Q " + PAGE)),
        "a form and a picture": pdf(
            stream(b"/X Do"),
            stream(b"BI /W 2 /H 1 ID (( EI " + PAGE),
            more=[stream(PAGE, b"/Subtype /Form")],
        ),
    }.items():
        assert read(data) == f"{TEXT}\f{TEXT}", name


def test_fonts_say_what_their_codes_mean(read):
    mapping = stream(b"""1 beginbfchar <0001> <D83EDD89> endbfchar
      2 beginbfrange <0002> <0004> <0430> <0005> <0006> [<00660069> <4E2D>] endbfrange""")
    wide = b"<< /Subtype /Type0 /ToUnicode 4 0 R /DescendantFonts [<< /W [1 [900] 2 6 500] >>] >>"
    page = stream(b"BT /F 10 Tf <00010002> Tj 14 0 Td <00030004> Tj 13 0 Td <000500060007> Tj ET")
    assert read(pdf(page, font=wide, more=[mapping])) == "🦉абв fi中\ufffd\n"
    encoding = b"<< /BaseEncoding /MacRomanEncoding /Differences [1 /Euro /uni0141 /seven] >>"
    page = stream(rb"BT /F 10 Tf (\1\2\3\216\377) Tj ET")
    assert read(pdf(page, font=b"<< /Encoding %s >>" % encoding)) == "€Ł7éˇ\n"


def test_what_cannot_be_read_is_named(read, tmp_path):
    plain, two_pages = pdf(stream(PAGE)), pdf(stream(PAGE), stream(PAGE))
    for data, cause in [
        (b"GIF89a", "it is not a PDF"),
        (plain[:400], "it is damaged"),
        (two_pages.replace(b"6 0 obj", b"6 0 ???"), "a page is missing"),
        (two_pages.replace(b"7 0 obj", b"7 0 ???"), "a page is missing"),
        (b"%PDF-1.4\n" + b"trailer 1 " * 20_000 + b"o" * 2_000_000, "it is damaged"),
        (qpdf(tmp_path, plain, "--encrypt", "a", "b", "256", "--"), "it is encrypted"),
        (pdf(stream(b"0 0 9 9 re f")), "no text layer"),
        (pdf(stream(PAGE), font=b"<< /Subtype /Type0 /DescendantFonts [<< >>] >>"), "which characters"),
        (pdf(stream(PAGE, b"/Filter /LZWDecode")), "not supported"),
        (pdf(stream(b"[" * 5000)), "nest too deeply"),
        (pdf(stream(b"/X Do"), more=[stream(b"/X Do", b"/Subtype /Form")]), "nest too deeply"),
        (plain.replace(b"[5 0 R]", b"[2 0 R]"), "nest too deeply"),
        (pdf(packed(b" " * 10_000_000)), "too long"),
        (pdf(stream(b"q " * 500_000)), "too long"),
        (pdf(stream(b"BT /F 1 Tf (%s) Tj" % (b"a" * 1_000_000))), "too long"),
    ]:
        answer = read(data)
        assert answer.startswith("unreadable_pdf: "), answer[:200]
        assert cause in answer


def test_a_spoilt_file_is_never_a_fault_of_the_app(read, tmp_path):
    dice, plain = random.Random(2), pdf(stream(PAGE))
    sources, texts = [plain, qpdf(tmp_path, plain, "--object-streams=generate")], set()
    for _ in range(100):
        data = bytearray(dice.choice(sources))
        for _ in range(dice.randint(1, 3)):
            data[dice.randrange(len(data))] = dice.choice(b"\0\xff09-.()<>[]/% R")
        texts.add(read(bytes(data)))
    assert TEXT in texts
    assert not [text for text in texts if text.startswith(("internal_error", "limit_exceeded"))]


def test_the_drive_gives_bytes_unless_text_is_asked_for(rollcage):
    data = pdf(stream(PAGE))
    files = [{"path": "/scan", "base64": encoded(data + b"\xff")}, {"path": "/a.txt", "text": "Plain"}]
    with Product(rollcage, "drive", {"documents": files}) as drive:
        ann = drive.user(ANN)
        assert ann.read_file(file="/scan").keys() & {"text", "base64"} == {"base64"}
        part = ann.read_file(file="/scan", as_text=True, offset=3, length=12)
        assert (part["text"], part["next_offset"], part["size"]) == (TEXT[3:15], 15, len(data) + 1)
        assert ann.read_file(file="/a.txt", as_text=True)["text"] == "Plain"
        assert ann.refused.read_file(file="/scan", as_text=True, as_base64=True).code == "invalid_arguments"


def test_an_attachments_text_comes_in_parts(rollcage):
    long = pdf(stream(b"BT /F 1 Tf (a%s) Tj ET" % (b"\x80" * 70_000)))
    files = [{"name": "long.pdf", "base64": encoded(long)}, {"name": "bad.pdf", "base64": encoded(b"%PDF-")}]
    with Product(rollcage, "mail", {"messages": [{"from": ANN, "to": [ANN], "files": files}]}) as mail:
        ann = mail.user(ANN)
        first = ann.get_attachment(attachment_id=1, as_text=True)
        rest = ann.get_attachment(attachment_id=1, as_text=True, offset=first["next_offset"])
        assert first["text"] + rest["text"] == "a" + "€" * 70_000 + "\n"
        assert not rest.keys() & {"next_offset", "base64"}
        assert ann.get_attachment(attachment_id=1)["base64"] == encoded(long)
        assert ann.refused.get_attachment(attachment_id=2, as_text=True).code == "unreadable_pdf"
        assert ann.get_attachment(attachment_id=2)["base64"] == encoded(b"%PDF-")
