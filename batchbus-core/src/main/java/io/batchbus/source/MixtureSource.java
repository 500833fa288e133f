package io.batchbus.source;

import java.util.Optional;

/**
 * One of the sources of a mixture. Its samples are numbered after those of the sources before it.
 *
 * @param windows its pieces, by its own numbers, if it is shuffled in windows
 */
public record MixtureSource(String name, int size, Optional<Pieces> windows) {}
