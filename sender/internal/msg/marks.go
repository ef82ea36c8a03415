package msg

// IsEvent implements book.Event.
func (Cancel) IsEvent() {}

// IsEvent implements book.Event.
func (Fill) IsEvent() {}

// IsEvent implements book.Event.
func (Bump) IsEvent() {}

// IsEvent implements book.Event.
func (SetPaused) IsEvent() {}

// IsEvent implements book.Event.
func (Relay) IsEvent() {}

// IsEvent implements book.Event.
func (CountPending) IsEvent() {}

// IsEvent implements book.Event.
func (Tick) IsEvent() {}

// IsEvent implements book.Event.
func (Head) IsEvent() {}

// IsEvent implements book.Event.
func (Estimating) IsEvent() {}

// IsEvent implements book.Event.
func (Estimated) IsEvent() {}

// IsEvent implements book.Event.
func (FinalCounted) IsEvent() {}

// IsEvent implements book.Event.
func (AccountRead) IsEvent() {}

// IsEvent implements book.Event.
func (Signed) IsEvent() {}

// IsEvent implements book.Event.
func (Broadcasted) IsEvent() {}

// IsEvent implements book.Event.
func (PoolChecked) IsEvent() {}

// IsEvent implements book.Event.
func (Wrapped) IsEvent() {}

// IsEvent implements book.Event.
func (ConsensusAnswered) IsEvent() {}

// IsEvent implements book.Event.
func (Mined) IsEvent() {}

// IsEvent implements book.Event.
func (ReceiptsFound) IsEvent() {}

// IsEvent implements book.Event.
func (TakerFound) IsEvent() {}

// IsEvent implements book.Event.
func (BlocksChecked) IsEvent() {}
