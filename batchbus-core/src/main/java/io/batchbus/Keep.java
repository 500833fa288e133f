package io.batchbus;

/** Which samples a trigger's training set keeps, if it has more than its limit. */
public enum Keep {
  NEWEST,
  /** A uniform draw. */
  UNIFORM,
  /** Equally many of each class, as far as the classes have them. */
  BY_LABEL,
  /** Equally many of each trigger's new samples, as far as there are that many. */
  BY_TRIGGER
}
