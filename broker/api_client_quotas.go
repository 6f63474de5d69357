package broker

import "github.com/twmb/franz-go/pkg/kmsg"

func alteredQuota(entity []kmsg.AlterClientQuotasRequestEntryEntity, code int16, message *string) kmsg.AlterClientQuotasResponseEntry {
	return kmsg.AlterClientQuotasResponseEntry{ErrorCode: code, ErrorMessage: message,
		Entity: mapped(entity, func(e kmsg.AlterClientQuotasRequestEntryEntity) kmsg.AlterClientQuotasResponseEntryEntity {
			return kmsg.AlterClientQuotasResponseEntryEntity(e)
		})}
}
