package io.batchbus.server;

import java.util.BitSet;
import java.util.List;
import java.util.Optional;

/** The samples that a consumer has chosen: by number, by class, or with neither all of them. */
record Subset(Optional<BitSet> numbers, List<String> classes) {}
