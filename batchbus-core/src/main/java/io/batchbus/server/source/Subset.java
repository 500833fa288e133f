package io.batchbus.server.source;

import java.util.BitSet;
import java.util.List;
import java.util.Optional;

/** The samples that a consumer has chosen: by number, by class, or with neither all of them. */
public record Subset(Optional<BitSet> numbers, List<String> classes) {}
