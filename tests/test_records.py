import typing

import pytest

from analyzer import records


@pytest.mark.parametrize("base", [typing.NamedTuple, records.NamedTuple])
def test_a_record_behaves_as_the_standard_one_does(base):
    class Point(base):
        x: int
        y: int = 2

        @property
        def total(self):
            return self.x + self.y

    assert Point(1) == Point(y=2, x=1) == (1, 2)
    assert Point(1)._replace(y=5).total == 6
    assert (Point._fields, Point(1)._asdict(), repr(Point(1))) == (("x", "y"), {"x": 1, "y": 2}, "Point(x=1, y=2)")
    for misuse in (Point, lambda: Point(1, z=3), lambda: Point(1)._replace(z=3), lambda: setattr(Point(1), "x", 0)):
        with pytest.raises((TypeError, ValueError, AttributeError)):
            misuse()
