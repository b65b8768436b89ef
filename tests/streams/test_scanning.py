from concurrent.futures import ThreadPoolExecutor

from firstfault.streams.scanning import LineScanner


def test_reports_each_pattern_once_a_line_in_line_order():
    text = b"b b b\nnothing\na then b"
    assert LineScanner(["b", "^a"]).scan(text) == [(0, 0, 5), (0, 14, 22), (1, 14, 22)]


def test_a_match_that_takes_the_newline_belongs_to_the_line_it_ends():
    assert LineScanner(["x\n", "y$"]).scan(b"x\nx\ny\n") == [(0, 0, 1), (0, 2, 3), (1, 4, 5)]


def test_nothing_to_scan_or_to_look_for():
    assert LineScanner(["a"]).scan(b"") == LineScanner([]).scan(b"a\n") == []


def test_threads_share_a_scanner():
    scanner = LineScanner(["hit"])
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda n: len(scanner.scan(b"a hit\nmiss\n" * n)), range(3000, 3016))
    assert list(counts) == list(range(3000, 3016))
