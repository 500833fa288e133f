/** A folder of images beside a folder of their masks, or of their boxes in the format of YOLO. */
package io.batchbus.pipeline.source.paired;
