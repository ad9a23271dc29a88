import unittest

from temperature import to_fahrenheit


class TemperatureTest(unittest.TestCase):
    def test_water_freezes_at_32(self):
        assert to_fahrenheit(0) == 32

    def test_water_boils_at_212(self):
        assert to_fahrenheit(100) == 212
