package io.batchbus.protocol;

/** The numbers that the encoder and the decoder agree on. */
final class FrameType {
  /** "BBUS", as it reads on the wire. */
  static final int MAGIC = 0x53554242;

  static final byte HELLO = 1;
  static final byte ATTACH = 2;
  static final byte BEGIN = 3;
  static final byte PROGRESS = 4;
  static final byte END = 5;
  static final byte DETACH = 6;
  static final byte DESCRIBE = 7;
  static final byte STOP = 8;
  static final byte PRODUCE = 9;
  static final byte GROW = 10;
  static final byte FILLED = 11;
  static final byte PULSE = 12;
  static final byte QUIT = 13;
  static final byte PART = 14;
  static final byte IMPORT = 15;
  static final byte SEED = 16;
  static final byte WANT = 17;
  static final byte RETIRE = 18;
  static final byte CRASHED = 19;
  static final byte OUTPUT = 20;
  static final byte COMPARE = 21;
  static final byte LIST_LABELS = 22;
  static final byte FETCH = 23;
  static final byte SELECT = 24;
  static final byte MEASURE = 25;
  static final byte LOOK = 26;
  static final byte PICK = 27;

  static final byte CLOSED = 64;
  static final byte WELCOME = 65;
  static final byte OFFER = 66;
  static final byte SKIPPED = 67;
  static final byte HEARTBEAT = 68;
  static final byte STATUS = 69;
  static final byte FELL_BEHIND = 70;
  static final byte FILL = 71;
  static final byte GROWN = 72;
  static final byte SIZED = 73;
  static final byte ORPHANED = 74;
  static final byte IMPORTED = 75;
  static final byte WARNING = 76;
  static final byte COMPARED = 77;
  static final byte LABELS = 78;
  static final byte LABEL_SETS = 79;
  static final byte FETCHED = 80;
  static final byte MEASURED = 81;
  static final byte LOOKED = 82;
  static final byte PICKED = 83;

  private FrameType() {}
}
