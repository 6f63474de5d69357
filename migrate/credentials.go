package migrate

import (
	"encoding/json"
	"fmt"

	"github.com/weirmq/weir/security"
)

// seal replaces the properties with their encrypted form, if the cluster has a secret. They then open only for these
// servers, so a changed record cannot send them elsewhere.
func (src *source) seal(sealer *security.Sealer) error {
	if src.Sealed = nil; !sealer.Seals() || len(src.Properties) == 0 {
		return nil
	}
	encoded, err := json.Marshal(src.Properties)
	src.Sealed, src.Properties = sealer.Seal(encoded, src.Servers), nil
	return err
}

// opened returns a copy that has its properties, and whether they are stored as seal would store them now.
func (src *source) opened(sealer *security.Sealer) (_ *source, current bool, err error) {
	open := *src
	if src.Sealed == nil {
		return &open, !sealer.Seals() || len(src.Properties) == 0, nil
	}
	encoded, current, err := sealer.Open(src.Sealed, src.Servers)
	if err != nil {
		return nil, false, fmt.Errorf("the source's login cannot be read, since %w; run `weir migrate start` again", err)
	}
	return &open, current, json.Unmarshal(encoded, &open.Properties)
}
