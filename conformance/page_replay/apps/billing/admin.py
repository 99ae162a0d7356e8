# ruff: noqa: RUF012 - These are the lists that Django asks for.
from django.conf import settings
from django.contrib import admin

from .models import Customer, Invoice


@admin.register(Customer)
class CustomerAdmin(admin.ModelAdmin):
    search_fields = ["name"]


@admin.register(Invoice)
class InvoiceAdmin(admin.ModelAdmin):
    list_display = ["number", "customer", "amount", "tax", "status", "issued"]
    list_filter = ["status"]
    list_per_page = 25
    ordering = ["number"]
    search_fields = ["number", "customer__name"]
    autocomplete_fields = ["customer"]
    readonly_fields = ["tax"]
    fieldsets = [
        (None, {"fields": ["number", "customer", "amount", "tax", "status", "issued", "disputed"]}),
        ("Internal", {"classes": ["collapse"], "fields": ["reference", "notes"]}),
    ]

    def get_list_display(self, request):
        """Let a check move the columns, by writing their names into a file."""
        file = settings.COLUMNS_FILE
        return file.read_text().split() if file.exists() else self.list_display
