"""Covering arrays: few rows of levels that between them hold every possible pair."""

import itertools

import numpy as np

#: What a row costs beside compiling, in seconds.
_PLAYING = 0.5


class Factors:
    """``levels`` lists each factor's. A conflict maps some factors to levels that cannot all meet in one row.

    Each of ``compiled`` is the seconds that a piece of code takes to compile, and the factors that decide it.
    Those map to the groups of levels that differ from the rest, or to None if all differ.
    """

    def __init__(self, levels, conflicts, compiled=()):
        self.levels, self.conflicts, self.compiled = levels, conflicts, compiled
        self._names = [(factor, level) for factor, own in levels.items() for level in own]
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._sizes = np.array([len(own) for own in levels.values()])
        self._factor_of = np.repeat(np.arange(len(levels)), self._sizes)
        self._clashes = np.array(
            [[level in each.get(f, ()) for f, level in self._names] for each in conflicts]
        )
        self._lengths = np.array([len(each) for each in conflicts])

    def only(self, *conflicts, **levels):
        return Factors(self.levels | levels, [*self.conflicts, *conflicts], self.compiled)

    def singles(self):
        """Each level, as a pair with itself."""
        return [(name, name) for name in self._names]

    def possible_pairs(self, having=None):
        pairs = [(a, b) for a, b in itertools.combinations(self._names, 2) if a[0] != b[0]]
        return [pair for pair in pairs if having in (None, *pair) and not self._rules_out(dict(pair))]

    def _rules_out(self, chosen):
        return any(
            all(
                chosen[f] in own if f in chosen else set(self.levels[f]) <= set(own)
                for f, own in each.items()
            )
            for each in self.conflicts
        )

    def cover(self, pairs, earlier=()):
        """Rows with no conflict that hold these pairs. They reuse compiled code, that of ``earlier`` too."""
        random, wanted = np.random.default_rng(0), np.zeros((len(self._names),) * 2, bool)
        for a, b in pairs:
            wanted[self._numbers[a], self._numbers[b]] = True
        rows = [[self._numbers[name] for name in row.items()] for row in earlier]
        marks = self._marks(random)
        known = [set(each[rows].sum(axis=1).tolist()) if rows else set() for each in marks]

        def worth(candidates):
            cost = _PLAYING
            for (seconds, _), each, keys in zip(self.compiled, marks, known, strict=True):
                cost = cost + seconds * np.array(
                    [key not in keys for key in each[candidates].sum(axis=1).tolist()]
                )
            new = wanted[candidates[:, :, None], candidates[:, None, :]].sum(axis=(1, 2))
            return np.where(self._allows(candidates), new / cost, 0)

        while wanted.any():
            candidates = self._candidates(random, rows, np.argwhere(wanted))
            values = worth(candidates)
            while values.max() > values[0]:
                candidates = self._neighbours(candidates[values.argmax()])
                values = worth(candidates)
            assert values[0], f"No row holds {[self._names[k] for k in np.argwhere(wanted)[0]]}."
            rows.append(candidates[0].tolist())
            wanted[np.ix_(rows[-1], rows[-1])] = False
            for each, keys in zip(marks, known, strict=True):
                keys.add(int(each[rows[-1]].sum()))
        return [dict(self._names[k] for k in row) for row in rows[len(earlier) :]]

    def _marks(self, random):
        """For each piece of code, a number for each level. A row's add up to a key of that code."""
        marks = np.zeros((len(self.compiled), len(self._names)), np.int64)
        for own, (_, deciding) in zip(marks, self.compiled, strict=True):
            for factor, groups in deciding.items():
                for group in groups or [[level] for level in self.levels[factor]]:
                    own[[f == factor and level in group for f, level in self._names]] = random.integers(2**48)
        return marks

    def _allows(self, rows):
        return (self._clashes[:, rows].sum(axis=2) < self._lengths[:, None]).all(axis=0)

    def _candidates(self, random, rows, pairs, count=300):
        """Each holds one of the pairs. Most take what decides some code from an earlier row."""
        candidates = self._sizes.cumsum() - 1 - random.integers(self._sizes, size=(count, len(self._sizes)))
        for _, deciding in self.compiled if rows else ():
            copied = np.outer(random.random(count) < 0.7, [factor in deciding for factor in self.levels])
            candidates[copied] = random.choice(rows, count)[copied]
        held = random.choice(pairs, count)
        candidates[np.arange(count)[:, None], self._factor_of[held]] = held
        return candidates

    def _neighbours(self, row):
        """The row itself, and then all that differ from it in one factor."""
        levels = np.arange(len(self._names))
        rows = np.tile(row, (len(levels) + 1, 1))
        rows[levels + 1, self._factor_of] = levels
        return rows
