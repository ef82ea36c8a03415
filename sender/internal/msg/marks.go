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
func (Peeked) IsEvent() {}

// IsEvent implements book.Event.
func (Wrapped) IsEvent() {}

// IsEvent implements book.Event.
func (Followed) IsEvent() {}

// IsEvent implements book.Event.
func (Mined) IsEvent() {}

// IsEvent implements book.Event.
func (Searched) IsEvent() {}

// IsEvent implements book.Event.
func (Traced) IsEvent() {}

// IsEvent implements book.Event.
func (BlocksChecked) IsEvent() {}
