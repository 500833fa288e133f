/** Video as a kind of sample: clips whose frames go through the image steps. */
package io.batchbus.pipeline.video;
