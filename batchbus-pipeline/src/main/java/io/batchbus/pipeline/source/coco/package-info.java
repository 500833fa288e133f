/** Images and their boxes from a JSON file in the format of COCO. */
package io.batchbus.pipeline.source.coco;
