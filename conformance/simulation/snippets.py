"""Python snippets for generated code blocks. ROWS, ROW, TEXT and NUMBER stand for inputs, and ? for an expression."""

EXPRESSIONS = [
    "sum(r['id'] for r in ROWS)", "[r.get('name') for r in ROWS]", "sorted(r['name'] for r in ROWS)", "len(ROWS)",
    "round(NUMBER / 3, 2)", "TEXT.strip().title()", "f'{NUMBER:,.2f} {TEXT!r:>8}'", "int(TEXT)", "float(NUMBER)",
    "next((r for r in ROWS if r.get('id')), None)", "any(r['tags'] for r in ROWS)", "max(r['id'] for r in ROWS)",
    "{r['name']: r['id'] for r in ROWS}", "sorted({t for r in ROWS for t in r['tags']})", "json.dumps(ROW)",
    "json.loads(TEXT)", "re.findall(r'\\w+', TEXT)", "re.sub(r'[aeiou]', '*', TEXT, flags=re.I)", "str(ROW)",
    "html.escape(TEXT)", "list(zip(ROW, range(9)))", "dict(enumerate(ROW['tags']))", "TEXT + NUMBER", "TEXT[::-1]",
    "datetime.date(2026, 3, 1) + datetime.timedelta(days=len(TEXT))", "(NUMBER, None, True)", "sum([0.1] * 10)",
    "datetime.datetime.strptime('2026-03-01', '%Y-%m-%d').strftime('%b %d, %Y')", "ROW['extra']['a']", "1 / NUMBER",
    "ROW.get('extra').upper()", "sorted(ROWS, key=lambda r: -r['id'])", "isinstance(ROW['extra'], (int, str))",
    "divmod(NUMBER, 2)", "', '.join(ROW['tags'])", "'%s=%5.1f' % (TEXT, NUMBER)", "{**ROW, 'id': 0}", "str(NUMBER)",
    "TEXT.split(',')", "TEXT.isdigit()", "TEXT.zfill(6)", "NUMBER ** 2", "list(map(str, ROW.values()))", "ROWS[0]",
    "bool(re.match(r'(?P<n>\\d+)$', TEXT))", "{1: 'a', None: 'b', 2.5: 'c'}", "json.dumps(ROWS, sort_keys=True)",
    "list(filter(None, ROW['tags']))", "round(NUMBER)", "TEXT.encode().hex()", "min(ROW['tags'], default='')",
    "'{{ word }}'", "{{ count }} + 1", "{{ row | tojson }}", "len(set(TEXT))", "list(reversed(ROW['tags']))",
]  # fmt: skip
MISTAKES = [
    "type(TEXT)",
    "math.floor(NUMBER)",
    "current_value",
    "re.subn('a', 'b', TEXT)",
    "ROW.id",
    "getattr(ROW, 'x')",
]

PROGRAMS = [
    *["return {'name': TEXT, 'id': NUMBER, 'tags': [TEXT], 'extra': ?, 'rows': ROWS, 'more': ?}"] * 5,
    "name = TEXT  # {{ not a template\nextra = ?\nid = len(name)\nrows = ROWS\ntags = []",
    "try:\n    extra = ?\nexcept Exception:\n    extra = 'caught'\nreturn {'extra': extra, 'id': 1, 'name': 'n'}",
    "try:\n    extra = ?\nexcept (KeyError, ValueError) as e:\n    extra = str(e)\nfinally:\n    id = 2",
    "def twice(x):\n    return [x, x]\nprint(TEXT)\nawait sleep(0)\nreturn {'extra': twice(?), 'tags': twice('t')}",
    "id = 0\nfor r in ROWS:\n    if not r.get('id'):\n        continue\n    id += r['id']\nextra = ?",
    "if NUMBER > 1:\n    raise Exception('too many')\nreturn {'extra': ?}",
    "if NUMBER > 1:\n    raise ErrorCode('TOO_MANY', 'there are too many')\nreturn {'extra': ?}",
    "name = '''a\n  b'''\ncopy = dict(ROW)\ndel copy['id']\nreturn {'name': name, 'extra': copy}",
    "if NUMBER > 1:\n    return {'id': NUMBER, 'name': 'big'}\nreturn {'extra': ?, 'id': 0}",
    "ROW['seen'] = True\nreturn ROW",
    "return {'extracted_information': ROWS, 'status': TEXT, 'extra': ?}",
    "return ROW",
    "return ?",
]
