package io.batchbus.server.remote;

import java.util.List;

/**
 * A block for another machine to prepare: each row's sample, and the state of its random numbers.
 */
public record RemoteTask(long id, List<Long> samples, List<Long> states) {}
