package io.batchbus.server.source;

import io.batchbus.protocol.EpochInfo;

/**
 * A user's loader, which will connect and fill the blocks.
 *
 * @param workers how many of its connections fill blocks
 * @param weighted whether it draws a sample by weight for each that it is asked for
 * @param dropsLast whether it must not be asked for the short one of an epoch's whole batches
 * @param writesOnGpu whether it may write tensors on the GPU alone
 */
public record ProducerSettings(
    EpochInfo epochInfo, int workers, boolean weighted, boolean dropsLast, boolean writesOnGpu) {}
