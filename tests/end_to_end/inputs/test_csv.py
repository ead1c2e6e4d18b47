"""A table's file, as programs save it: each gives the clean table, or a message with its line."""

import datetime
import itertools
import json

import numpy as np
import pytest

from product import assert_close, final

POINTS = [(-20.5, 14.9), (300, 1250), (1000, 0.00125), (1200.25, -7)]
NAMED = {"columns": ["T", "k"]}


def number(value, mark=".", gap=""):
    return f"{value:,}".replace(",", "_").replace(".", mark).replace("_", gap)


def rows(pattern="{},{}", mark=".", gap="", points=POINTS):
    return "".join(pattern.format(number(a, mark, gap), number(b, mark, gap)) + "\n" for a, b in points)


def assert_read_as(product, files, points):
    """`files` has a text or bytes, and the table's other keys, by name. One run reads them all."""
    tables = {}
    for name, (content, keys) in files.items():
        (product.work / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        tables[f"f{len(tables)}"] = {"file": name, **keys}
    x, y = np.transpose(points)
    at = np.concatenate([x, (x[1:] + x[:-1]) / 2])
    np.save(product.work / "at", at)
    fields = {"a": {"file": "at.npy"}, "u": {"channels": len(tables)}}
    step = {"u": [f"{name}(a)" for name in tables]}
    config = {"time": {"steps": 1}, "tables": tables, "fields": fields, "step": step}
    out = product.run(product.config(json.dumps(config)), "--backend", "reference")
    for name, got in zip(files, final(out).reshape(len(at), -1).T):
        assert_close(name, got, np.interp(at, x, y), 1e-15)


def test_ways_of_saving_combine(product):
    files = {}
    styles = [(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), ("|", ".")]
    encodings = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin-1", "\r")]
    for (sep, mark), (encoding, end), is_untidy, is_quoted, keys in itertools.product(
        styles, encodings, [False, True], [False, True], [{}, NAMED]
    ):
        cell = '"{}"' if is_quoted else "{}"
        row = cell + sep + cell + (sep if is_untidy else "")
        header = row.format("t [°C]", "K") + "\n"
        text = header + rows(row, mark)
        if is_untidy:
            empty = f"{sep}{sep}\n\n"
            above = f"Steel 304{sep}{sep}\nSample{sep}17{sep}\n{empty}{header}{row.format('°C', 'W/m K')}\n"
            text = (
                above
                + rows(row, mark, points=POINTS[:1:-1])
                + empty
                + rows(row, mark, points=POINTS[1::-1])
                + empty
            )
        files[f"{len(files)}.csv"] = text.replace("\n", end).encode(encoding), keys
    assert_read_as(product, files, POINTS)


def test_files_as_programs_write_them(product):
    def numbered(pattern):
        return "".join(pattern.format(i + 1, *point) + "\n" for i, point in enumerate(POINTS))

    files = {
        "bare": (rows().strip(), {}),
        "sep": ("sep=;\nT;k\n" + rows("{};{}", ","), NAMED),
        "excel_thousands": ("T,k\n" + rows('"{}","{}"', gap=","), {}),
        "excel_german": ("T;k\n" + rows("{};{}", ",", "."), {}),
        "excel_french": (("T;k\n" + rows("{};{}", ",", "\xa0")).encode("latin-1"), {}),
        "excel_swiss": ("T;k\n" + rows("{};{}", ".", "'"), {}),
        "excel_wrapped": ('"T\n(K)","k\n(W/m K)"\n' + rows(), NAMED),
        "excel_offset": (",,\n,T,k\n" + rows(",{},{}"), {}),
        "libreoffice_quoted_commas": ("T,k\n" + rows('"{}","{}"', ","), {}),
        "pandas": (",T,k\n" + numbered("{},{},{}"), NAMED),
        "pandas_unnamed": (",0,1\n" + numbered("{},{},{}"), {"columns": [0, 1]}),
        "pandas_series": (",0\n" + rows(), {}),
        "r_csv": ('"","T","k"\n' + numbered('"{}",{},{}'), NAMED),
        "r_table": ('"T" "k"\n' + numbered('"{}" {} {}'), NAMED),
        "numpy": ("# T k\n" + numbered("{1:.18e} {2:.18e}"), NAMED),
        "numpy_commas": ("# made today\n# T,k\n" + numbered("{1:.6e},{2:.6e}"), NAMED),
        "fortran": ("   T [K]   k [W/m K]\n" + numbered("  {1:.6E}  {2:.6E}").replace("E", "D"), NAMED),
        "blanks_and_commas": (rows("{} {}", ","), {}),
        "typed": ("T, k\n" + rows("{}, {}  # measured, twice").replace("-", "−") + "# done\n", NAMED),
        "python_on_windows": (("T,k\n" + rows()).replace("\n", "\r\r\n"), {}),
        "big_endian": (b"\xfe\xff" + ("T\tk\n" + rows("{}\t{}")).encode("utf-16-be"), {}),
        "other_columns": ("k,note,T,t\n" + rows('{1},"a, b",{0},#N/A'), NAMED),
        "by_number": (rows("{1};x;{0}"), {"columns": [2, 0]}),
        "counted": ("#,T,k\n" + numbered("{},{},{}"), NAMED),
        "settings_above": ("Range,0,100\nOffset,1.5,2\nT,k\n" + rows() + "End of data\n", {}),
        "restarted": ("T,k\nK,W\n" + rows(points=POINTS[:2]) + "T,k\nK,W\n" + rows(points=POINTS[2:]), NAMED),
        "inches": ('2" pipe\nT,k\n' + rows(), {}),
    }
    assert_read_as(product, files, POINTS)


def test_dates_count_as_seconds(product):
    start, points = datetime.datetime(2024, 2, 28, 23, 30), [(0, 1.5), (3000, 2), (90000, 7), (2e5, 3)]
    times = [(start + datetime.timedelta(seconds=seconds), value) for seconds, value in points]

    def written(pattern, sep=",", order=1):
        return f"time{sep}T\n" + "".join(f"{time:{pattern}}{sep}{value}\n" for time, value in times[::order])

    patterns = [
        "%FT%T",
        "%F %T.%f",
        "%FT%TZ",
        "%F %T+01:00",
        "%Y/%m/%d %T",
        "%d/%m/%Y %T",
        "%m/%d/%y %I:%M:%S %p",
    ]
    patterns += ["%d.%m.%Y %T", "%d-%b-%Y %T", '"%B %d, %Y %T"']
    files = {f"{i}.csv": (written(pattern), {}) for i, pattern in enumerate(patterns)}
    zones = [datetime.timezone(datetime.timedelta(hours=hours)) for hours in (0, 5.5, -8, 1)]
    zoned = [
        time.replace(tzinfo=datetime.timezone.utc).astimezone(zone) for (time, _), zone in zip(times, zones)
    ]
    station = (
        '"TOA5","site","CR1000","1234","5678"\n"TIMESTAMP","RECORD","T"\n"TS","RN","degC"\n"","","Avg"\n'
    )
    files |= {
        "falling": (written("%F %T", ";", -1), {}),
        "zones": ("".join(f"{time},{value}\n" for time, (_, value) in zip(zoned, times)), {}),
        "two_columns": ("date;" + written("%d.%m.%Y;%T", ";"), {"columns": ["Time", "T"]}),
        "blanks": ("date " + written("%F %T", " "), {}),
        "campbell": (station + written('"%F %T",7').split("\n", 1)[1], {"columns": ["timestamp", "T"]}),
    }
    assert_read_as(product, files, points)
    days = {"a": ("03/04/2026 10:00,1\n03/04/2026 10:01,2\n", {}), "b": ("10:00:00;1\n10:01:00,0;2\n", {})}
    assert_read_as(product, days, [(0, 1), (60, 2)])


REFUSED = [
    ("T;k\n300;2\n400;1,250\n", "line 3: '1,250' may be 1.25 or 1250"),
    ('T,k\n300,2\n"1,250",3\n', "line 3: '1,250' may be"),
    ("T;k\n900;2\n1.000;3\n", "line 3: '1.000' may be 1 or 1000"),
    ("T\tk\n1\t900\n2\t1.000\n", "line 3: '1.000' may be"),
    ("T;k\n1;2,5\n2;3.5\n", "line 3: '3.5' and '2,5' on line 2"),
    ("T,k\n900,2\n1,250,3\n", "line 3: this row has 3 cells"),
    ("T,k\n300,14,9\n400,16,6\n", "line 2: this row has 3 columns"),
    ("T,k,c\n1,2,3\n2,3,4\n", "line 1 names its columns: 'T', 'k', 'c'"),
    ("1 2\n2 3 4\n3 4\n", "line 2: this row has 3 cells"),
    ("0,1\n300.0,14.9\n400.0,16.6\n", "line 1: '0,1' may be a point"),
    ("T,k\n1,\n2,3\n3,4\n", "line 2: the value is missing"),
    ("T,k\n,1\n2,3\n3,4\n", "line 2: the argument is missing"),
    ("T,k\n1,2\n2,3\n3\n", "line 4: the value is missing"),
    ("T\tk\n1\t2\n2\t\n3\t4\n", "line 3: the value is missing"),
    ("T,k\n1,2\n\n2,NaN\n3,4\n", "line 4: the value 'NaN' is not a number"),
    ("T,k\n1,2\n#N/A,3\n3,4\n", "line 3: the argument '#N/A'"),
    ("T,k\n1,2\n2,1e999\n", "line 3: the value '1e999'"),
    ("T,k\n1,2\n2,3\n3 K,4 W\n", "line 4: the argument '3 K'"),
    ("T,k\n1 K,2 W\n2,3\n3,4\n", "line 2: the argument '1 K'"),
    ("T,k\n1,2\nNA,NA\n3,4\n", "line 3: 'NA,NA' stands among"),
    ("T,k\n1,2\n2,3\nMean,2.5\n", "line 4: the argument 'Mean'"),
    ("T,k\n1,2\n2,3\n2,3\n", "line 4: this repeats the argument of line 3"),
    ("T,k\n1,2\n3,3\n2,4\n4,5\n", "line 4: the argument falls from line 3"),
    ('T,k\n1,2\n"2,3\n3,4\n', "line 3: a quote opens"),
    ("T,k\n1,2\n2,3\n\0\0\0", "line 4: this line holds bytes"),
    ("T,k\n1,2\n", "line 2: this is the only point"),
    ("T,k\n", "line 1: neither"),
    ("t,T\n03/04/2026,1\n03/05/2026,2\n", "line 2: '03/04/2026' may begin with the day or the month"),
    ("t,T\n13/04/2026,1\n04/14/2026,2\n", "line 3: '04/14/2026' has its day"),
    ("t,T\n2026-02-28,1\n2026-02-30,2\n2026-03-01,2\n", "line 3: the argument '2026-02-30' is not a date"),
    ("t,T\n2026-03-01T00:00Z,1\n2026-03-01T05:00,2\n", "line 3: only one of"),
    ("t,T\n12:30,1\n12:45,2\n", "line 2: '12:30' may be hours and minutes"),
    ("t,T\n202612,1\n202701,2\n", "line 2: the arguments may be numbers, or dates"),
    ("t,T\n20260131,1\n20260201,2\n", "line 2: the arguments may be numbers, or dates"),
]


def refuse(product, name, message, **keys):
    config = {"grid": {"shape": 1}, "time": {"steps": 0}, "fields": {"u": 0}, "step": {"u": 0}}
    config["tables"] = {"k": {"file": name, **keys}}
    product.call(
        "check", product.config(json.dumps(config)), "--backend", "reference", expect=2, saying=message
    )


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=range(len(REFUSED)))
def test_doubts_are_refused_with_their_line(product, text, message):
    (product.work / "k.csv").write_text(text)
    refuse(product, "k.csv", message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "T\tk\n1\t300\t14.9\n2\t400\t16.6\n",
            "line 2: this row has 3 cells, but line 1 has 2",
        ),  # R's row names
        ("T;k;note\na;300;14,9;x\nb;400;16,6;y\n", "line 2: "),
        ("T\tc\tk\n300\t\t1\t14.9\n400\t\t2\t16.6\n", "line 2: this row has 4 cells"),
        ("T\t\tk\tc\n300\t14.9\t1\n400\t16.6\t2\n", "line 1: this line has 4 cells, some of them empty"),
    ],
)
def test_names_that_do_not_stand_over_their_columns_are_refused(product, text, message):
    (product.work / "k.csv").write_text(text)
    refuse(product, "k.csv", message, **NAMED)


def test_the_time_of_day_is_found_in_any_column(product):
    texts = [
        "Time,Date,T\n23:00:00,2026-01-14,1\n13:00:00,2026-01-15,2\n",
        "Date,T,Time\n2026-01-14,1,23:00:00\n2026-01-15,2,13:00:00\n",
        "Date,Time,AP,T\n01/14/2026,11:00:00,PM,1\n01/15/2026,01:00:00,PM,2\n",
        "Date,Time,AP,T\n01/14/2026,11:00:00,AM,1\n01/15/2026,01:00:00,AM,2\n",
    ]
    files = {
        f"{name}{number}.csv": (text, {"columns": [name, "T"]})
        for number, text in enumerate(texts)
        for name in ("Date", "Time")
    }
    assert_read_as(product, files, [(0, 1), (14 * 3600, 2)])


def test_columns_must_be_there_and_be_one(product):
    (product.work / "k.csv").write_text("T [K],T [F],k\n1,2,3\n2,3,4\n")
    refuse(product, "k.csv", "line 1: 'T' may be column 0 or column 1", **NAMED)
    refuse(product, "k.csv", "has no column 'c'", columns=["T [K]", "c"])
    refuse(product, "k.csv", "has no column 3", columns=[0, 3])
    np.save(product.work / "k", [[1, 2, 3], [4, np.nan, 6]])
    refuse(product, "k.npy", "transpose it")
    refuse(product, "k.npy", "row 1: the value is missing", columns=[0, 1])


def test_input_past_the_limits_is_refused(product):
    with (product.work / "large.csv").open("w") as file:
        file.write("1,2\n" * 200)
        file.truncate(2**29 + 1)
    refuse(product, "large.csv", "the limit for a table's text is 512 MiB")
    (product.work / "long.csv").write_text("1,2\n" * 5_020_000)
    refuse(product, "long.csv", "more rows than the limit of 5000000")
    (product.work / "wide.csv").write_text("1," * 2**20)
    refuse(product, "wide.csv", "line 1: this line is longer")


@pytest.mark.full
def test_a_million_rows(product):
    x = np.arange(1_000_000) / 8
    y = np.round(np.sin(x), 6)
    text = "".join(f"{a};{b:.6f}\n" for a, b in zip(x, y)).replace(".", ",")
    assert_read_as(product, {"k.csv": (text, {})}, np.column_stack([x, y]))
