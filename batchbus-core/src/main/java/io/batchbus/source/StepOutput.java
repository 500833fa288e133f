package io.batchbus.source;

/**
 * What a user's step has printed or warned of.
 *
 * @param channel the name of one of the protocol's output channels
 */
public record StepOutput(String channel, String text) {}
