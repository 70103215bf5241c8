package writer

import "github.com/shmetrics/shmetrics/internal/schema"

// logConflict tells the log, once, that a later definition hides the family.
// The sweeper finds that out, so that no worker has to read every family.
func (f *Family) logConflict(p *familyRecord) {
	hiddenBy := uint64(p.setting(schema.CellHiddenBy))
	if hiddenBy == 0 || hiddenBy == f.loggedHiddenBy {
		f.loggedHiddenBy = hiddenBy
		return
	}
	record, err := p.Lookup(schema.IDOfWord(hiddenBy).FamilyKey())
	if err != nil {
		return
	}
	later, err := schema.ReadFamily(p.Segment, record)
	if err != nil || later.Registered <= uint64(p.setting(schema.CellRegistered)) {
		return // the family has been registered again since the sweep
	}
	f.loggedHiddenBy = hiddenBy
	f.worker.report.log.Warn("A metric is left off the page, since a later definition has its name; rename one, or make them agree",
		"hidden", f.Describe(), "shown", later.Describe())
}
